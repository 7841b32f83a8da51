package config_test

import (
	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
)

// The drivers import package config, so its own tests cannot import them. This external test file provides them.
func init() {
	config.BuiltInCatalog = plugin.Registry{Drivers: builtin.Drivers()}.Catalog
}
