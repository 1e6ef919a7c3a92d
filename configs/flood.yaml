# Shallow water: a flood wave in 10 km of river, with friction and a rating curve
model:
  class_path: pinns.ShockPINN
  init_args:
    law: shallow_water
    constants: {slope: 0.001, manning: 0.03}
    functions: {bed: "-slope*x", inflow: "1 + 4*exp(-((t - 7200)/1500)**2)"}
    initial: {h: "(manning/sqrt(slope))**0.6", u: "(sqrt(slope)/manning)**0.6"}
    boundary: {left: {q: inflow}, right: {h: "(manning*q/sqrt(slope))**0.6"}}
    x_range: [0, 10000]
    t_end: 14400
