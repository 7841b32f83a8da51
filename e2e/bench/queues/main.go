// Command queues runs the peers that the store is compared with: JetStream and River. It is a module of its own, so
// that they stay out of BufferBridge's go.mod.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
)

const bodyBytes = 1024

const usage = `usage: queues jetstream FOLDER PORT
       queues publish PORT CONNECTIONS SECONDS
       queues river DATABASE URL JOBS WORKERS`

func main() {
	number := func(i int) int {
		n, err := strconv.Atoi(os.Args[i])
		if err != nil {
			log.Fatal(err)
		}
		return n
	}
	var err error
	switch n := len(os.Args); {
	case n == 4 && os.Args[1] == "jetstream":
		err = serveJetStream(os.Args[2], number(3))
	case n == 5 && os.Args[1] == "publish":
		err = publish(number(2), number(3), number(4))
	case n == 6 && os.Args[1] == "river":
		err = runRiver(os.Args[2], os.Args[3], number(4), number(5))
	default:
		err = fmt.Errorf("%s", usage)
	}
	if err != nil {
		log.Fatal(err)
	}
}
