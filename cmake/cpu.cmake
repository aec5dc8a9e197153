tempra_layer(cpu tempra_plan hwy::hwy)
