# Euler: a shock runs into ripples of density (Shu and Osher)
model:
  class_path: pinns.ShockPINN
  init_args:
    law: euler
    breaks: [-4]
    initial: {rho: [3.857143, "1 + 0.2*sin(5*x)"], u: [2.629369, 0], p: [10.33333, 1]}
    x_range: [-5, 5]
    t_end: 1.8
