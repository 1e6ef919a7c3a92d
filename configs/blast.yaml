# Euler: two blast waves collide between walls (Woodward and Colella)
model:
  class_path: pinns.ShockPINN
  init_args:
    law: euler
    breaks: [0.1, 0.9]
    initial: {rho: 1, u: 0, p: [1000, 0.01, 100]}
    boundary: wall
    x_range: [0, 1]
    t_end: 0.038
