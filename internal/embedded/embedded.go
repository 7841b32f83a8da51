// Package embedded runs Temporal, and for budgets Redis, inside this process, on loopback only. The
// build tag slim leaves them out.
package embedded

// TemporalOptions says where the embedded Temporal lives.
type TemporalOptions struct {
	// DataDir is created if it does not exist.
	DataDir   string
	Namespace string
	// A port of 0 means any free port.
	Port, UIPort int
}

// Server is a running embedded server.
type Server struct {
	Address string
	// UI is the URL of its web interface, if it has one.
	UI string
	// Password is what it asks of a client, if anything.
	Password string
	Stop     func()
}
