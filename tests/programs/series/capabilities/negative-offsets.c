// Right verdict: from 7.1 those that end in _before fail. context_before always does.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
char LICENSE[] SEC("license") = "GPL";
char data[64];

#define PROGRAM(name, section, code)                                              \
	SEC(section) __attribute__((naked)) int name(void)                        \
	{                                                                         \
		asm volatile("r9 = r1; call 7; r6 = r0; r6 &= 7;" code "9: r0 = 0; exit;"); \
	}
#define PACKET                                                                    \
	"r1 = *(u32 *)(r9 + 0); r2 = *(u32 *)(r9 + 4); r1 += r6; r3 = r1; r3 += 16;" \
	"if r3 > r2 goto 9f; r1 += -4; r0 = *(u8 *)(r1 + 8);"

PROGRAM(constant_before, "xdp", "r1 = data ll; r1 += -1; r0 = *(u8 *)(r1 + 8);")
PROGRAM(moved_back, "xdp", "r1 = data ll; r1 += -1; r1 += 2; r0 = *(u8 *)(r1 + 8);")
PROGRAM(variable_before, "xdp", "r1 = data ll; r1 += -4; r1 += r6; *(u8 *)(r1 + 8) = r6;")
PROGRAM(variable_inside, "xdp", "r6 += 4; r1 = data ll; r1 += -4; r1 += r6; r0 = *(u8 *)(r1 + 8);")
PROGRAM(packet_before, "xdp", PACKET)
PROGRAM(packet_inside, "xdp", "r6 += 4;" PACKET)
PROGRAM(context_before, "raw_tp", "r9 += -8; r0 = *(u64 *)(r9 + 8);")

char path[512];

// clang counts such a loop from 0 downward, and adds the first index in the load.
#define BACKWARD(name, bound)                           \
	SEC("xdp") int name(void *context)              \
	{                                               \
		_Pragma("nounroll") for (int at = 62; at >= 0; at--) { \
			__u64 n = at;                   \
			bound;                          \
			if (path[n] == '/') {           \
				path[n + 1] = 0;        \
				bpf_get_prandom_u32();  \
			}                               \
		}                                       \
		return 0;                               \
	}
BACKWARD(loop_before, )
BACKWARD(loop_rewritten, barrier_var(n); n &= 63)
