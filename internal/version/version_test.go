package version

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheVersionIsBufferBridgesOwn(t *testing.T) {
	custom := debug.Module{Path: "example.com/custom", Version: "v9.0.0"}
	for want, info := range map[string]debug.BuildInfo{
		"v1.2.0":  {Main: debug.Module{Path: Module, Version: "v1.2.0"}},
		"v1.3.0":  {Main: custom, Deps: []*debug.Module{{Path: Module, Version: "v1.3.0"}, {Path: "example.com/other", Version: "v8.0.0"}}},
		"(devel)": {Main: custom, Deps: []*debug.Module{{Path: Module, Version: "v0.0.0", Replace: &debug.Module{Path: "../checkout"}}}},
	} {
		require.Equal(t, want, describe(&info).Version)
	}
}
