# Burgers, -1 to 1: a fan through the sonic point
model:
  class_path: pinns.ShockPINN
  init_args:
    law: burgers
    breaks: [0.0]
    initial: {u: [-1, 1]}
    x_range: [-1, 1]
    t_end: 0.4
    form: potential
