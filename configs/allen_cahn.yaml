# Any equation: Allen-Cahn, whose phases part behind thin fronts
model:
  class_path: pinns.EquationPINN
  init_args:
    domain: {t: [0, 1], x: [-1, 1]}
    variables: [u]
    equations: ["u_t = 1e-4*u_xx + 5*u - 5*u**3"]
    conditions: {"t = 0": ["u = x**2*cos(pi*x)"]}
    periodic: [x]
    tolerance: 1.0e-5
