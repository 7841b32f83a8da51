package testenv

import (
	"net"
	"testing"
)

// Redis is a real server of a test's own.
type Redis struct {
	Address string
	Kill    func()

	args []string
}

// StartRedis starts redis-server on a free port. The argument PORT stands for that port.
func StartRedis(tb testing.TB, args ...string) *Redis {
	tb.Helper()
	r := &Redis{Address: FreeAddress(tb)}
	_, port, _ := net.SplitHostPort(r.Address)
	// A config file, if there is one, has to come first, and a later option overrides an earlier.
	if len(args) > 0 && args[0][0] != '-' {
		r.args, args = args[:1:1], args[1:]
	}
	r.args = append(r.args, "--bind", "127.0.0.1", "--port", port)
	for _, arg := range args {
		if arg == "PORT" {
			arg = port
		}
		r.args = append(r.args, arg)
	}
	r.Start(tb)
	return r
}

// Start starts the server again, empty, after Kill.
func (r *Redis) Start(tb testing.TB) {
	tb.Helper()
	r.Kill = Start(tb, Need(tb, "TEST_REDIS_SERVER"), r.args...)
	Eventually(tb, "Redis listens", func() bool { return Listening(r.Address) })
}
