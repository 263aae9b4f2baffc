/* A libamdhip64 that hands every call to a handler: see stand_in.py. It needs no C library. */

typedef unsigned long long word;

int (*cktile_stand_in)(const char *name, const word *arguments);

#define FORWARD(name, parameters, ...)                                    \
  int name parameters {                                                   \
    const word arguments[] = {__VA_ARGS__};                               \
    return cktile_stand_in ? cktile_stand_in(#name, arguments) : 100;     \
  }

FORWARD(hipInit, (unsigned flags), flags)
FORWARD(hipRuntimeGetVersion, (word version), version)
FORWARD(hipGetDeviceCount, (word count), count)
FORWARD(hipGetDevicePropertiesR0600, (word properties, int index), properties, index)
FORWARD(hipGetDevice, (word index), index)
FORWARD(hipSetDevice, (int index), index)
FORWARD(hipDeviceSynchronize, (void), 0)
FORWARD(hipMalloc, (word address, word size), address, size)
FORWARD(hipFree, (word address), address)
FORWARD(hipMemcpy, (word to, word from, word size, int kind), to, from, size, kind)
FORWARD(hipModuleLoadData, (word module, word image), module, image)
FORWARD(hipModuleGetFunction, (word function, word module, word name), function, module, name)
FORWARD(hipModuleUnload, (word module), module)
FORWARD(hipEventCreate, (word event), event)
FORWARD(hipEventRecord, (word event, word stream), event, stream)
FORWARD(hipEventElapsedTime, (word time, word start, word stop), time, start, stop)
FORWARD(hipEventDestroy, (word event), event)
FORWARD(hipModuleLaunchKernel,
        (word function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
         unsigned bz, unsigned lds, word stream, word parameters, word extra),
        function, gx, gy, gz, bx, by, bz, lds, stream, parameters, extra)
