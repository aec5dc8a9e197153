/* A plugin library in plain C. tests/python/test_plugins.py compiles it, with some of these macros changed. */
#include <tempra/plugin_abi.h>

#ifndef ABI
#define ABI TEMPRA_PLUGIN_ABI
#endif
#ifndef RUN
#define RUN negate
#endif

static const char* describe(void* state, TempraNode* node) {
  if (node->input_count != 1 || node->inputs[0].type != TEMPRA_FLOAT32 || node->inputs[0].rank != 1)
    return "it takes one float32 vector";
  node->add_output(node, &node->inputs[0]);
  return NULL;
}

static const char* negate(void* state, const TempraCall* call) {
  for (int64_t i = 0; i < call->inputs[0].shape[0]; ++i)
    ((float*)call->outputs[0].data)[i] = -((const float*)call->inputs[0].data)[i];
  return NULL;
}

const TempraPlugin* tempra_plugin(void) {
  static const TempraOperator operators[] = {{.op_type = "Negate", .describe = describe, .run_cpu = RUN}};
  static const TempraPlugin plugin = {ABI, NULL, operators, 1};
  return &plugin;
}
