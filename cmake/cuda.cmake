tempra_layer(cuda tempra_plan ${CMAKE_DL_LIBS})
