package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/status/terminal"
	"github.com/bufferbridge/bufferbridge/limiter"
)

const timeLayout = "Mon 2006-01-02 15:04:05 MST"

func (a *app) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
}

func (a *app) printJSON(value any) error {
	encoder := json.NewEncoder(a.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (a *app) printTable(rows [][]string) error { return writeTable(a.out, rows) }

// writeTable lines up the rows' cells.
func writeTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = terminal.Printable(row[i])
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	return table.Flush()
}

func describeLimit(limit *limiter.Limit) string {
	if limit == nil {
		return "no limit"
	}
	rate := strconv.FormatFloat(limit.Rate, 'f', -1, 64)
	if limit.Strict {
		return rate + " msg/s"
	}
	return fmt.Sprintf("%s msg/s, burst %s", rate, strconv.FormatFloat(limit.Burst, 'f', -1, 64))
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// oneName accepts exactly the name of a scheduler.
func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one scheduler: %s", cmd.UseLine())
	}
	return nil
}
