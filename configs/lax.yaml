# Euler: Lax's shock tube
model:
  class_path: pinns.ShockPINN
  init_args:
    law: euler
    breaks: [0.5]
    initial: {rho: [0.445, 0.5], u: [0.698, 0], p: [3.528, 0.571]}
    x_range: [0, 1]
    t_end: 0.14
    form: potential
