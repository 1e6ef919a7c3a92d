# Euler: Sod's shock tube
model:
  class_path: pinns.ShockPINN
  init_args:
    law: euler
    breaks: [0.5]
    initial: {rho: [1, 0.125], u: 0, p: [1, 0.1]}
    x_range: [0, 1]
    t_end: 0.2
    form: potential
