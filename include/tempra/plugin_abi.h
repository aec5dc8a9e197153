/* The C ABI of plugins, version 1. A plugin library exports the function `tempra_plugin`, and links nothing
 * of Tempra's. C++ has a friendlier layer in tempra/plugin.h.
 *
 * Each function of a plugin returns null, or an error message that stays valid until that thread next calls
 * the library. Any thread may call them, several at once. What Tempra passes is valid until they return. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TEMPRA_PLUGIN_ABI 1

/* Element types have the numbers of ONNX's TensorProto.DataType, also those that are not named here. */
enum {
  TEMPRA_ABSENT = 0, /* an optional input that is left out */
  TEMPRA_FLOAT32 = 1,
  TEMPRA_UINT8 = 2,
  TEMPRA_INT8 = 3,
  TEMPRA_UINT16 = 4,
  TEMPRA_INT16 = 5,
  TEMPRA_INT32 = 6,
  TEMPRA_INT64 = 7,
  TEMPRA_STRING = 8, /* only in attributes: each element is a TempraString */
  TEMPRA_BOOL = 9,
  TEMPRA_FLOAT16 = 10,
  TEMPRA_FLOAT64 = 11,
  TEMPRA_UINT32 = 12,
  TEMPRA_UINT64 = 13,
  TEMPRA_BFLOAT16 = 16
};

typedef struct TempraString {
  const char* data;
  size_t size;
} TempraString;

/* Dense, row-major, and aligned to an element. */
typedef struct TempraTensor {
  void* data;
  int32_t type, rank;
  const int64_t* shape;
} TempraTensor;

/* A number or a string has rank 0, and a list has rank 1. The elements are on the host. */
typedef struct TempraAttribute {
  const char* name;
  TempraTensor value;
} TempraAttribute;

/* A length that may depend on the model's open axes, as a handle. */
typedef int32_t TempraDim;

enum { TEMPRA_ADD, TEMPRA_SUBTRACT, TEMPRA_MULTIPLY, TEMPRA_FLOOR_DIVIDE, TEMPRA_MIN, TEMPRA_MAX };

typedef struct TempraType {
  int32_t type, rank;
  const TempraDim* shape;
} TempraType;

/* A node whose outputs a kernel is to describe. Tempra reports a wrong call of these functions afterwards. */
typedef struct TempraNode TempraNode;
struct TempraNode {
  const TempraAttribute* attributes;
  const TempraType* inputs;
  size_t attribute_count, input_count, output_count;

  TempraDim (*constant)(TempraNode* node, int64_t value);
  TempraDim (*combine)(TempraNode* node, int32_t operation, TempraDim a, TempraDim b);
  /* Stores the value and returns 1, if the length is not open. */
  int (*is_constant)(TempraNode* node, TempraDim dim, int64_t* value);
  /* The elements of a small integer input, such as a shape, as lengths. They may depend on data. */
  const TempraDim* (*elements)(TempraNode* node, size_t input, size_t* count);
  /* Checked at once if that is possible, and otherwise before each run. */
  void (*require_equal)(TempraNode* node, TempraDim a, TempraDim b, const char* message);
  void (*add_output)(TempraNode* node, const TempraType* type);
  void (*set_scratch)(TempraNode* node, TempraDim bytes);
};

/* One run of a kernel. It must write every element of its outputs, and none of its inputs. */
typedef struct TempraCall {
  const TempraAttribute* attributes;
  const TempraTensor *inputs, *outputs;
  size_t attribute_count, input_count, output_count;
  /* Uninitialised, on the tensors' device, and aligned to 64 bytes. */
  void* scratch;
  /* The cudaStream_t to launch on. Its context is current. */
  void* stream;
} TempraCall;

/* A tensor or a constant in a formula, as a handle. */
typedef int32_t TempraValue;

typedef struct TempraSetting {
  const char* attribute;
  TempraValue constant;
} TempraSetting;

/* Records a formula over the ONNX operators of set 21. Tempra reports a wrong call afterwards. */
typedef struct TempraFormula TempraFormula;
struct TempraFormula {
  /* The node's next input. */
  TempraValue (*input)(TempraFormula* formula);
  /* A float32 or int64 number or list, or a string. */
  TempraValue (*constant)(TempraFormula* formula, const TempraTensor* value);
  /* A constant that the node's attribute gives, or else `fallback`. */
  TempraValue (*attribute)(TempraFormula* formula, const char* name, TempraValue fallback);
  /* Returns the first output; the others follow it in number. An input of -1 is left out. */
  TempraValue (*apply)(TempraFormula* formula, const char* op_type, const TempraValue* inputs,
                       size_t input_count, const TempraSetting* settings, size_t setting_count,
                       size_t output_count);
  void (*add_output)(TempraFormula* formula, TempraValue value);
};

/* Either `formula`, or `describe` with `run_cpu`, `run_cuda` or both. The others are null. */
typedef struct TempraOperator {
  /* A null version is "1", and a null namespace is "". */
  const char *op_type, *version, *name_space;
  void* state;
  const char* (*formula)(void* state, TempraFormula* formula);
  const char* (*describe)(void* state, TempraNode* node);
  const char* (*run_cpu)(void* state, const TempraCall* call);
  const char* (*run_cuda)(void* state, const TempraCall* call);
} TempraOperator;

typedef struct TempraPlugin {
  /* TEMPRA_PLUGIN_ABI. It comes first in every version. */
  uint32_t abi;
  /* Why the library cannot work, or null. */
  const char* error;
  const TempraOperator* operators;
  size_t operator_count;
} TempraPlugin;

/* The library defines this. All that the result points to lasts as long as the library. */
__attribute__((visibility("default"))) const TempraPlugin* tempra_plugin(void);

#ifdef __cplusplus
}
#endif
