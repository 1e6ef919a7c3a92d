# The coaster by the classic recipe: a surrogate, one network, Adam and L-BFGS
model:
  class_path: pinns.TrackPINN
  init_args:
    track: {x: "100*u", z: "exp(-2*u) * (20 + 10*cos(5*pi*u + 0.6))"}
    t_end: 7
    geometry: surrogate
    form: classic
    initial_condition: hard
    width: 32
    depth: 3
    phases: [{optimizer: adam, steps: 2000, lr: 1.0e-3}]
data:
  class_path: pinns.datamodules.IntervalDataModule
  init_args: {points: 256, sampling: rising}
schedule:
  - class_path: pinns.callbacks.Curriculum
    init_args: {intervals: 12}
  - class_path: pinns.callbacks.LBFGSRefinement
    init_args: {steps: 1000, history: 100}
