// The lightest coil spring that carries its load: wire diameter, coil diameter and whole turns.
#pragma gpuseg bounds [0.05, 2] [0.25, 1.3] [2, 15]
#pragma gpuseg integers 2

__device__ real objective(const real *x, Constraints &require) {
    const real wire = x[0], coil = x[1], turns = x[2];
    const real wire2 = wire * wire, wire4 = wire2 * wire2;
    require.at_least(coil * coil * coil * turns / (71785 * wire4), 1);  // Deflection.
    require.at_most((4 * coil - wire) * coil / (12566 * wire2 * wire * (coil - wire)) +
                        1 / (5108 * wire2),
                    1);                                          // Shear stress.
    require.at_least(140.45 * wire / (coil * coil * turns), 1);  // Surge frequency.
    require.at_most(wire + coil, 1.5);                           // Outer diameter.
    return (turns + 2) * coil * wire2;
}
