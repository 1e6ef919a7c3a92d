# The problems of equations.py: each is a preset, a config, or the arguments of an EquationPINN.
standard:
  viscous_burgers: docs/examples/viscous_burgers.yaml
  allen_cahn: allen_cahn
  kdv:
    domain: {t: [0, 1], x: [-1, 1]}
    variables: [u]
    equations: [u_t + u*u_x + 0.022**2*u_xxx = 0]
    conditions: {t = 0: [u = cos(pi*x)]}
    periodic: [x]
    tolerance: 0.0001
  wave:
    domain: {t: [0, 1], x: [0, 1]}
    variables: [u]
    equations: [u_tt = 4*u_xx]
    conditions: {t = 0: [u = sin(pi*x) + sin(4*pi*x)/2, u_t = 0], x = 0: [u = 0], x = 1: [u = 0]}
    tolerance: 4.0e-06
  advection:
    domain: {t: [0, 1], x: [0, 2*pi]}
    variables: [u]
    equations: [u_t + 40*u_x = 0]
    conditions: {t = 0: [u = sin(x)]}
    periodic: [x]
    tolerance: 1.0e-06
  cold_rod:
    domain: {t: [0, 1], x: [0, 1]}
    variables: [u]
    equations: [u_t = u_xx]
    conditions: {t = 0: [u = 0], x = 0: [u_x = -1], x = 1: [u_x = 0]}
    tolerance: 0.0001
  helmholtz:
    domain: {x: [-1, 1], y: [-1, 1]}
    variables: [u]
    equations: [u_xx + u_yy + u = (1 - 17*pi**2)*sin(pi*x)*sin(4*pi*y)]
    conditions: {x = -1: [u = 0], x = 1: [u = 0], y = -1: [u = 0], y = 1: [u = 0]}
    exact: {u: sin(pi*x)*sin(4*pi*y)}
    tolerance: 1.0e-06
  kovasznay: kovasznay
  robertson: robertson
  epidemic:
    domain: {t: [0, 150]}
    variables: [S, I, R]
    equations: [S_t = -0.5*S*I/7900010, I_t = 0.5*S*I/7900010 - 0.33*I, R_t = 0.33*I]
    conditions: {t = 0: [S = 7.9e6, I = 10, R = 0]}
    tolerance: 1.0e-05
others:
  quench:
    domain: {t: [0, 600], x: [0, 0.05]}
    variables: [T]
    equations: ['7800*460*T_t = diff((50 - 0.02*T)*T_x,x)']
    conditions: {t = 0: [T = 1100], x = 0: [T = 300], x = 0.05: [-(50 - 0.02*T)*T_x = 5.67e-8*(T**4 - 300**4)]}
  boundary_layer:
    domain: {x: [0, 1]}
    variables: [u]
    equations: [1e-4*u'' = u' - 1]
    conditions: {x = 0: [u = 0], x = 1: [u = 0]}
    tolerance: 1.0e-06
  bratu:
    domain: {x: [0, 1]}
    variables: [u]
    equations: [u'' + 3.4*exp(u) = 0]
    conditions: {x = 0: [u = 0], x = 1: [u = 0]}
    tolerance: 1.0e-06
  blasius:
    domain: {s: [0, 12]}
    variables: [f]
    equations: [2*f''' + f*f'' = 0]
    conditions: {s = 0: [f = 0, f' = 0], s = 12: [f' = 1]}
    tolerance: 1.0e-06
  beam:
    domain: {x: [0, 6]}
    variables: [w]
    equations: ['2.1e11*8e-5*w_xxxx = -where(x>2,1e4,0)']
    conditions: {x = 0: [w = 0, w_x = 0], x = 6: [w_xx = 0, w_xxx = 0]}
    tolerance: 1.0e-05
  pellet:
    domain: {r: [0, 1]}
    variables: [c]
    equations: [c_rr + 2/r*c_r = 100*c**2]
    conditions: {r = 0: [c_r = 0], r = 1: [c = 1]}
    tolerance: 1.0e-06
  layered_wall:
    domain: {x: [0, 1]}
    variables: [T, q]
    equations: ['q = where(x<0.4,1,20)*T_x', q_x = 0]
    conditions: {x = 0: [T = 0], x = 1: [T = 1]}
  lorenz:
    domain: {t: [0, 15]}
    variables: [x, y, z]
    equations: [x' = 10*(y - x), y' = x*(28 - z) - y, z' = x*y - 8/3*z]
    conditions: {t = 0: [x = 1, y = 1, z = 1]}
  van_der_pol:
    domain: {t: [0, 3000]}
    variables: [y]
    equations: [y'' = 1000*(1 - y**2)*y' - y]
    conditions: {t = 0: [y = 2, y' = 0]}
  schroedinger:
    domain: {t: [0, pi/2], x: [-5, 5]}
    variables: [u, v]
    equations: [u_t + v_xx/2 + (u**2 + v**2)*v = 0, v_t - u_xx/2 - (u**2 + v**2)*u = 0]
    conditions: {t = 0: [u = 2/cosh(x), v = 0]}
    periodic: [x]
  kuramoto_sivashinsky:
    domain: {t: [0, 30], x: [0, 32*pi]}
    variables: [u]
    equations: [u_t + u*u_x + u_xx + u_xxxx = 0]
    conditions: {t = 0: [u = cos(x/16)*(1 + sin(x/16))]}
    periodic: [x]
  cahn_hilliard:
    domain: {t: [0, 1], x: [-1, 1]}
    variables: [u]
    equations: ['u_t = 0.01*diff(u**3 - u - 0.0025*u_xx,x,x)']
    conditions: {t = 0: [u = -cos(2*pi*x)]}
    periodic: [x]
  heater:
    domain: {t: [0, 1], x: [0, 1]}
    variables: [u]
    equations: [u_t = 0.1*u_xx + exp(-((x - 0.3)/0.005)**2)*(0.2<t<0.4)]
    conditions: {t = 0: [u = 0], x = 0: [u = 0], x = 1: [u_x = 0]}
  inflow:
    domain: {t: [0, 1], x: [0, 1]}
    variables: [u]
    equations: [u_t + (1 + x)*u_x = 0]
    conditions: {t = 0: [u = 0], x = 0: [u = sin(6*t)**4]}
  plucked_string:
    domain: {t: [0, 1], x: [0, 1]}
    variables: [u]
    equations: [u_tt = u_xx]
    conditions: {t = 0: ['u = min(x/0.3,(1 - x)/0.7)', u_t = 0], x = 0: [u = 0], x = 1: [u = 0]}
  fisher:
    domain: {t: [0, 20], x: [0, 60]}
    variables: [u]
    equations: [u_t = u_xx + u*(1 - u)]
    conditions: {t = 0: ['u = where(x<5,1,0)'], x = 0: [u_x = 0], x = 60: [u_x = 0]}
  black_scholes:
    domain: {t: [0, 1], S: [0, 300]}
    variables: [V]
    equations: [V_t + 0.02*S**2*V_SS + 0.05*S*V_S = 0.05*V]
    conditions: {t = 1: ['V = max(S - 100,0)'], S = 0: [V = 0], S = 300: [V = 300 - 100*exp(-0.05*(1 - t))]}
  hot_edge:
    domain: {x: [0, 1], y: [0, 1]}
    variables: [u]
    equations: [u_xx + u_yy = 0]
    conditions: {x = 0: [u = 0], x = 1: [u = 0], y = 0: [u = 0], y = 1: [u = 100]}
  cavity:
    domain: {x: [0, 1], y: [0, 1]}
    variables: [u, v, p]
    equations: [u*u_x + v*u_y + p_x = (u_xx + u_yy)/Re, u*v_x + v*v_y + p_y = (v_xx + v_yy)/Re, u_x + v_y = 0]
    conditions: {x = 0: [u = 0, v = 0], x = 1: [u = 0, v = 0], y = 0: [u = 0, v = 0], y = 1: [u = 16*x**2*(1 - x)**2, v
          = 0]}
    constants: {Re: 100}
  heat_2d:
    domain: {t: [0, 0.2], x: [0, 1], y: [0, 1]}
    variables: [u]
    equations: [u_t = u_xx + u_yy]
    conditions: {x = 0: [u = 0], x = 1: [u = 0], y = 0: [u = 0], y = 1: [u = 0], t = 0: [u = sin(pi*x)*sin(2*pi*y)]}
    exact: {u: exp(-5*pi**2*t)*sin(pi*x)*sin(2*pi*y)}
    tolerance: 1.0e-05
  poisson_3d:
    domain: {x: [0, 1], y: [0, 1], z: [0, 1]}
    variables: [u]
    equations: [u_xx + u_yy + u_zz = -3*pi**2*f]
    conditions: {x = 0: [u = 0], x = 1: [u = 0], y = 0: [u = 0], y = 1: [u = 0], z = 0: [u = 0], z = 1: [u = 0]}
    functions: {f: sin(pi*x)*sin(pi*y)*sin(pi*z)}
    exact: {u: f}
    tolerance: 1.0e-05
