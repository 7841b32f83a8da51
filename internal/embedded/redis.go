//go:build !slim

package embedded

import (
	"fmt"

	"github.com/alicebob/miniredis/v2"
)

// StartRedis starts an in-memory Redis on a free port.
func StartRedis() (Server, error) {
	redis, err := miniredis.Run()
	if err != nil {
		return Server{}, fmt.Errorf("start the embedded Redis: %w", err)
	}
	return Server{Address: redis.Addr(), Stop: redis.Close}, nil
}
