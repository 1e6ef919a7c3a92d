# Burgers, periodic: a sine steepens into a shock
model:
  class_path: pinns.ShockPINN
  init_args:
    law: burgers
    initial: {u: "0.5 - sin(pi*x)"}
    x_range: [-1, 1]
    t_end: 1.0
    boundary: periodic
    form: potential
