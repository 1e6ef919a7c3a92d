# Shallow water: a dam breaks onto a wet bed
model:
  class_path: pinns.ShockPINN
  init_args:
    law: shallow_water
    constants: {g: 1.0}
    breaks: [0.0]
    initial: {h: [2, 1], u: 0}
    x_range: [-1, 1]
    t_end: 0.4
    form: potential
