# Burgers for every left and right state in a range
model:
  class_path: pinns.ShockPINN
  init_args:
    law: burgers
    breaks: [0.0]
    initial: {u: [left, right]}
    x_range: [-1, 1]
    t_end: 0.4
    ranges: {left: [0.5, 1.5], right: [-0.5, 0.25]}
