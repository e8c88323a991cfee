function mpc = four_bus
% A ring of four buses. The line from the cheap generator to the large load is congested.
mpc.version = '2';
mpc.baseMVA = 100;

% bus type Pd Qd Gs Bs area Vm Va kV zone Vmax Vmin
mpc.bus = [
  10 3   0  0 0 0 1 1 0 220 1 1.07 0.93;
  20 1 140 35 0 8 1 1 0 220 1 1.07 0.93;
  30 2  25  5 0 0 1 1 0 220 1 1.07 0.93;
  40 1  55 15 1 0 1 1 0 220 1 1.07 0.93;
];

% bus Pg Qg Qmax Qmin Vg mBase status Pmax Pmin
mpc.gen = [
  10 0 0 120 -120 1 100 1 300 0;
  30 0 0  90  -90 1 100 1 180 0;
];

% model startup shutdown n c2 c1 c0
mpc.gencost = [
  2 0 0 3 0.012 18 40;
  2 0 0 3 0.030 35 25;
];

% from to r x b rateA rateB rateC tap shift status angmin angmax
mpc.branch = [
  10 20 0.011 0.062 0.03  95 0 0 0    0 1 -30 30;
  20 30 0.014 0.078 0.02 150 0 0 0    0 1 -30 30;
  30 40 0.002 0.091 0    150 0 0 0.98 1 1 -30 30;
  40 10 0.016 0.083 0.04 150 0 0 0    0 1 -30 30;
];
