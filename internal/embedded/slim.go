//go:build slim

package embedded

import "errors"

var errSlim = errors.New("this is a slim build, with no embedded servers: give --temporal-address, or build without the tag slim")

// StartTemporal fails in a slim build.
func StartTemporal(TemporalOptions) (Server, error) { return Server{}, errSlim }

// StartRedis fails in a slim build.
func StartRedis() (Server, error) { return Server{}, errSlim }
