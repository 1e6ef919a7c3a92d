# Traffic: queues at a light that is red for 0.8 of every 2
model:
  class_path: pinns.ShockPINN
  init_args:
    law: traffic
    functions: {red: "t % 2 < 0.8"}
    initial: {rho: 0.2}
    boundary: {left: 0.2, right: red}
    x_range: [0, 1]
    t_end: 7
