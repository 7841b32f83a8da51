//go:build !slim

package embedded

import (
	"crypto/rand"
	"fmt"

	"github.com/alicebob/miniredis/v2"
)

// StartRedis starts an in-memory Redis on a free port.
func StartRedis() (Server, error) {
	redis, err := miniredis.Run()
	if err != nil {
		return Server{}, fmt.Errorf("start the embedded Redis: %w", err)
	}
	password := rand.Text() // Other users of the machine can reach the port.
	redis.RequireAuth(password)
	return Server{Address: redis.Addr(), Password: password, Stop: redis.Close}, nil
}
