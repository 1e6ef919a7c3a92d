# Any equation: Robertson's stiff kinetics
model:
  class_path: pinns.EquationPINN
  init_args:
    domain: {t: [0, 40]}
    variables: [a, b, c]
    equations:
      - "a_t = -0.04*a + 1e4*b*c"
      - "b_t = 0.04*a - 1e4*b*c - 3e7*b**2"
      - "c_t = 3e7*b**2"
    conditions: {"t = 0": ["a = 1", "b = 0", "c = 0"]}
    tolerance: 1.0e-5
