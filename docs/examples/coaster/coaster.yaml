model:
  class_path: pinns.TrackPINN
  init_args:
    track: survey.csv
    columns: {x: east, y: north}
    smoothing: 0.003
    sections:
      - {kind: lift, start: 0, end: 100, speed: 2.5}
      - {kind: brake, start: 490, end: 550, force: 0.5, speed: 0}
    cars: 4
    car_spacing: 3
    mass: 4000
    friction: 0.02
    drag_linear: 0
    drag_quadratic: 2
    v0: 0
    t_end: 120
