# Burgers: a fan catches a shock
model:
  class_path: pinns.ShockPINN
  init_args:
    law: burgers
    breaks: [-0.5, 0.0]
    initial: {u: [0, 1, 0]}
    x_range: [-1, 1.5]
    t_end: 2.0
    form: potential
