# Shallow water: a hydraulic jump forms behind a bump
model:
  class_path: pinns.ShockPINN
  init_args:
    law: shallow_water
    functions: {bed: "0.2*exp(-(x - 10)**2/2)"}
    initial: {h: "0.33 - bed", u: 0}
    boundary: {left: {q: 0.18}, right: {h: 0.33}}
    x_range: [0, 25]
    t_end: 24
