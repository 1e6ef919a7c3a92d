# A sine wave that steepens into a thin layer. viscous_burgers.py is the same as a class.
model:
  class_path: pinns.EquationPINN
  init_args:
    domain: {t: [0, 1], x: [-1, 1]}
    variables: [u]
    equations: ["u_t + u*u_x = nu*u_xx"]
    conditions: {"t = 0": ["u = -sin(pi*x)"], "x = -1": ["u = 0"], "x = 1": ["u = 0"]}
    constants: {nu: "0.01/pi"}
    tolerance: 1.0e-6
