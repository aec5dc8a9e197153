// mySelu as a formula. It fuses into the layer before it, on both devices.
#include <tempra/plugin.h>

using namespace tempra::plugin;

TEMPRA_PLUGIN(library) {
  library.add_formula("mySelu", [](Formula& f) {
    const Value x = f.input();
    const Value alpha = f.attribute("alpha", 1.67326319), gamma = f.attribute("gamma", 1.05070102);
    f.add_output(gamma * op("Where", {x > 0, x, alpha * (op("Exp", {x}) - 1)}));
  });
}
