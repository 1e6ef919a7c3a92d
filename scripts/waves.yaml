# Ordinary wave problems, as the arguments of a ShockPINN.

box:  # A fan catches a shock.
  law: burgers
  breaks: [-0.5, 0]
  initial: {u: [0, 1, 0]}
  x_range: [-1, 1.5]
  t_end: 2

waves:  # Seven shocks form and merge.
  law: burgers
  initial: {u: "0.2 + sin(2*pi*x) + 0.6*sin(6*pi*x + 1) + 0.4*sin(14*pi*x + 2)"}
  boundary: periodic
  x_range: [0, 1]
  t_end: 0.3

laps:  # A bell and a box go round 2.4 times.
  law: {u: u}
  initial: {u: "exp(-200*(x - 0.3)**2) + (x > 0.6)*(x < 0.8)"}
  boundary: periodic
  x_range: [0, 1]
  t_end: 2.4

oil:  # A flux that is not convex: two shocks, each with a fan attached.
  law: buckley_leverett
  breaks: [-0.5, 0]
  initial: {u: [0, 1, 0]}
  x_range: [-1, 1]
  t_end: 0.4

signal:  # A road into a traffic light, for three and a half cycles.
  law: traffic
  initial: {rho: 0.2}
  boundary: {left: 0.2, right: "where(t % 2 < 0.8, 1, 0)"}
  x_range: [0, 1]
  t_end: 7

lanes:  # Three lanes narrow to two, and a queue forms.
  law: {rho: "rho*(1 - rho/lanes)"}
  functions: {lanes: "2.5 - 0.5*tanh((x - 0.6)/0.01)"}
  initial: {rho: "0.3*lanes"}
  boundary: {left: 0.9, right: 0}
  x_range: [0, 1]
  t_end: 2

hump:  # A hump of water splits, and both halves break.
  law: shallow_water
  initial: {h: "1 + 0.6*exp(-4*x**2)", u: 0}
  x_range: [-8, 8]
  t_end: 1.5

slosh:  # A dam breaks in a tank.
  law: shallow_water
  breaks: [0.4]
  initial: {h: [1, 0.5], u: 0}
  boundary: wall
  x_range: [0, 1]
  t_end: 1

bump:  # Flow starts over a bump, and a hydraulic jump forms behind it.
  law: {h: q, q: "q**2/h + g*h**2/2"}
  source: {q: "-g*h*diff(bed, x)"}
  functions: {bed: "0.2*exp(-(x - 10)**2/2)"}
  constants: {g: 9.81}
  initial: {h: "0.33 - bed", q: 0}
  boundary: {left: {q: 0.18}, right: {h: 0.33}}
  x_range: [0, 25]
  t_end: 24

flood:  # A flood runs down 10 km of river with Manning friction.
  law: {h: q, q: "q**2/h + g*h**2/2"}
  source: {q: "g*(slope*h - n**2*q*abs(q)/h**(7/3))"}
  functions: {inflow: "1 + 4*exp(-((t - 7200)/1500)**2)"}
  constants: {g: 9.81, slope: 0.001, n: 0.03}
  initial: {h: "(n/sqrt(slope))**0.6", q: 1}
  boundary: {left: {q: inflow}, right: {h: "(n*q/sqrt(slope))**0.6"}}
  x_range: [0, 10000]
  t_end: 14400

sod:  # Sod's shock tube.
  law: euler
  breaks: [0.5]
  initial: {rho: [1, 0.125], u: 0, p: [1, 0.1]}
  x_range: [0, 1]
  t_end: 0.2

strong:  # Toro's third test.
  law: euler
  breaks: [0.5]
  initial: {rho: 1, u: 0, p: [1000, 0.01]}
  x_range: [0, 1]
  t_end: 0.012

closed:  # Sod's tube with both ends shut.
  law: euler
  breaks: [0.5]
  initial: {rho: [1, 0.125], u: 0, p: [1, 0.1]}
  boundary: wall
  x_range: [0, 1]
  t_end: 0.6

shu_osher:  # A shock runs into ripples of density.
  law: euler
  breaks: [-4]
  initial: {rho: [3.857143, "1 + 0.2*sin(5*x)"], u: [2.629369, 0], p: [10.33333, 1]}
  x_range: [-5, 5]
  t_end: 1.8

blast:  # Woodward and Colella's two blast waves.
  law: euler
  breaks: [0.1, 0.9]
  initial: {rho: 1, u: 0, p: [1000, 0.01, 100]}
  boundary: wall
  x_range: [0, 1]
  t_end: 0.038
