package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bufferbridge/bufferbridge/internal/status/text"
)

func (a *app) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
}

func (a *app) printJSON(value any) error {
	encoder := json.NewEncoder(a.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (a *app) printTable(rows [][]string) error { return text.WriteTable(a.out, rows) }

// printSections prints tables with an empty line between them, and skips those that have no row.
func (a *app) printSections(sections ...[][]string) error {
	var tables []string
	for _, rows := range sections {
		var table strings.Builder
		_ = text.WriteTable(&table, rows) // A Builder does not fail.
		if len(rows) > 0 {
			tables = append(tables, table.String())
		}
	}
	_, err := fmt.Fprint(a.out, strings.Join(tables, "\n"))
	return err
}

func warn(line string) { fmt.Fprintln(os.Stderr, text.Printable(line)) }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// canAsk reports whether someone can see a question and answer it.
func canAsk() bool { return isTerminal(os.Stdin) && isTerminal(os.Stderr) }

var errDeclined = errors.New("nothing was changed")

// confirm asks a question on the terminal, and returns errDeclined unless the answer is yes.
func confirm(ctx context.Context, question string) error {
	fmt.Fprint(os.Stderr, text.Printable(question)+" [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return errDeclined
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errDeclined
		}
		return nil
	}
}

// progressBar shows how far the reading of one topic after another has come. It draws only on a terminal.
type progressBar struct {
	topic string
	bar   *progressbar.ProgressBar
}

// show takes a total of 0 for one that is not known.
func (p *progressBar) show(topic string, read, total int64) {
	if topic != p.topic {
		p.clear()
		p.topic = topic
		if total == 0 {
			total = -1
		}
		if isTerminal(os.Stderr) {
			p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowCount(),
				progressbar.OptionSetDescription(text.Printable(topic)), progressbar.OptionThrottle(100*time.Millisecond),
				progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))
		}
	}
	if p.bar != nil {
		_ = p.bar.Set64(read) // A bar that cannot be drawn must not end the search.
	}
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
	*p = progressBar{}
}
