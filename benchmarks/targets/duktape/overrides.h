/* The recipe adds these lines to duk_config.h. They make a run depend on its input alone. */
duk_bool_t is_out_of_time(void *budget);
#define DUK_USE_INTERRUPT_COUNTER
#define DUK_USE_EXEC_TIMEOUT_CHECK(budget) is_out_of_time(budget)
#define DUK_USE_DATE_GET_NOW(context) 1e12
#define DUK_USE_GET_MONOTONIC_TIME(context) 0.0
#define DUK_USE_GET_RANDOM_DOUBLE(budget) 0.25
