package egress

import (
	"bytes"
	"io"
	"log"
	"sync"
)

// strayBytes begins what Go logs when a server sends more than its answer, such as a body after a 204. The bytes follow.
var strayBytes = []byte("Unsolicited response received on idle HTTP channel")

var logOutput sync.Mutex

// KeepAnswersOutOfLog has the standard logger drop the line in which net/http quotes a server's bytes, which may repeat
// a message. A Transport has no logger of its own to set. All other lines pass unchanged.
func KeepAnswersOutOfLog() {
	logOutput.Lock()
	defer logOutput.Unlock()
	current := log.Writer()
	if _, filtered := current.(answerFilter); !filtered {
		log.SetOutput(answerFilter{current})
	}
}

type answerFilter struct{ io.Writer }

func (f answerFilter) Write(line []byte) (int, error) {
	if bytes.Contains(line, strayBytes) {
		return len(line), nil
	}
	return f.Writer.Write(line)
}
