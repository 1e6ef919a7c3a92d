# The Burgers shock by the classic recipe: a network of (u, v), Adam and L-BFGS
model:
  class_path: pinns.ShockPINN
  init_args:
    law: burgers
    breaks: [0.0]
    initial: {u: [1, 0]}
    x_range: [-1, 1]
    t_end: 0.4
    form: classic
    delta: 0.2
    lambda_ic: 1
    lambda_bc: 1
    width: 24
    depth: 4
    phases: [{optimizer: adam, steps: 1000, lr: 2.0e-3, clip: 1.0, redraw: 25}]
    tolerance: 0.03  # a perfect fit at the last epsilon is 0.008 off
data:
  class_path: pinns.datamodules.ShockDataModule
  init_args: {points: 1200, sampling: layers}
schedule:
  - class_path: pinns.callbacks.EpsilonReduction
    init_args: {values: [1, 0.3, 0.1, 0.03, 0.01, 0.003]}
  - class_path: pinns.callbacks.RefreezeSpeed
  - class_path: pinns.callbacks.LBFGSRefinement
    init_args: {steps: 500}
