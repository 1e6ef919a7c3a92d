# Water drives oil: a flux that is not convex
model:
  class_path: pinns.ShockPINN
  init_args:
    law: buckley_leverett
    constants: {mobility_ratio: 0.5}
    breaks: [-0.5]
    initial: {u: [1, 0]}
    x_range: [-1, 1]
    t_end: 0.4
    form: potential
