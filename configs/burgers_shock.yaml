# Burgers, 1 to 0: one shock
model:
  class_path: pinns.ShockPINN
  init_args:
    law: burgers
    breaks: [0.0]
    initial: {u: [1, 0]}
    x_range: [-1, 1]
    t_end: 0.4
    form: potential
