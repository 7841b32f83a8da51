// Command bento is the peer that the benchmarks compare with: Bento, with only the components that they use. It is a
// module of its own, so that Bento stays out of BufferBridge's go.mod.
package main

import (
	"context"

	_ "github.com/warpstreamlabs/bento/public/components/io"
	_ "github.com/warpstreamlabs/bento/public/components/kafka"
	_ "github.com/warpstreamlabs/bento/public/components/pure"
	_ "github.com/warpstreamlabs/bento/public/components/redis"
	_ "github.com/warpstreamlabs/bento/public/components/sql/base"
	"github.com/warpstreamlabs/bento/public/service"
	_ "modernc.org/sqlite"
)

func main() { service.RunCLI(context.Background()) }
