model:
  class_path: pinns.ShockPINN
  init_args:
    law: traffic
    constants: {vmax: 80, jam: 100}
    functions:
      flow: counts.csv
      rho_max: "jam*where(x < 12, 3, 2)"
      free: "rho_max/2*(1 - sqrt(1 - 4*flow/(vmax*rho_max)))"
    columns: {t: "time (h) since 6:00", flow: "flow (veh/h)"}
    initial: {rho: free}
    boundary: {left: free, right: open}
    x_range: [0, 14]
    t_end: 4
