model:
  class_path: pinns.ShockPINN
  init_args:
    law: shallow_water
    constants: {manning: 0.03, width: 30, slope: 0.001}
    functions: {bed: reach.csv, discharge: gauge.csv}
    columns: {x: chainage, t: "time since 2024-03-01 06:00"}
    initial: {h: 1, u: 1}
    boundary:
      left: {q: "discharge/width"}
      right: {h: "(manning*q/sqrt(slope))**0.6"}
    x_range: [0, 6000]
    t_end: 21600
