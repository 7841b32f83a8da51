// Package conf holds the sample configuration, and embeds the part of it that a worker needs.
package conf

import _ "embed"

//go:embed redis_rate_limiter.lua
var script string

// RedisScript returns the stock token-bucket script, redis_rate_limiter.lua.
func RedisScript() string { return script }
