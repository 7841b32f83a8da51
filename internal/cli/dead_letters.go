package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status/terminal"
)

// The listed letters are held in memory, so their number is limited.
const (
	defaultListed     = 20
	maxListed         = 10_000
	maxListedWithBody = 100
)

var errLettersNotRead = errors.New("some dead letters could not be read, so the counts may be too low")

func (a *app) deadLettersCommand() *cobra.Command {
	var (
		listing inspect.Listing
		secrets secret.Store
	)
	cmd := &cobra.Command{
		Use: "dead-letters NAME", Short: "List the dead letters that wait, and their causes", Args: oneName,
		Long:    "List the dead letters that wait, and their causes.\n\nIt consumes nothing. It reads the broker itself, so give it the workers' secrets.",
		Example: "  bufferbridge dead-letters nightly\n  bufferbridge dead-letters nightly --key order-42 --body",
	}
	choosing := newChoiceFlags(cmd.Flags())
	cmd.Flags().IntVar(&listing.Limit, "limit", defaultListed, "how many of the newest to list; the counts cover all")
	cmd.Flags().BoolVar(&listing.Bodies, "body", false, "show the bodies too, and what the target answered")
	cmd.Flags().AddFlagSet(secretsFlags(&secrets))
	a.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if listing.Limit < 0 || listing.Limit > maxListed || listing.Bodies && listing.Limit > maxListedWithBody {
			return fmt.Errorf("--limit is %d: write a number from 0 to %d, or to %d with --body", listing.Limit, maxListed, maxListedWithBody)
		}
		listing.Choice, err = choosing.choice(time.Now())
		if err != nil {
			return err
		}
		return a.withSubject(cmd.Context(), args[0], runningOrFiles, secrets, func(s subject) error {
			letters, err := listLetters(cmd.Context(), s, listing)
			if err != nil {
				return err
			}
			return a.printLetters(s, letters, describeWaiting(letters))
		})
	}
	return cmd
}

func listLetters(ctx context.Context, s subject, listing inspect.Listing) (inspect.Letters, error) {
	var (
		bar  progressBar
		read int64
	)
	defer bar.clear()
	listing.Progress = func() {
		read++
		bar.show("dead letters", read, 0)
	}
	return inspect.ListLetters(ctx, s.source, listing)
}

func describeWaiting(l inspect.Letters) string {
	text := plural(int(l.Waiting), "dead letter") + " waiting"
	if len(l.NotRead) > 0 {
		text = "at least " + text
	}
	if l.Chosen < l.Waiting {
		text += fmt.Sprintf(", %d of them chosen", l.Chosen)
	}
	return text
}

// printLetters prints a listing under a headline. It then fails if the listing is incomplete.
func (a *app) printLetters(s subject, l inspect.Letters, headline string) (err error) {
	if a.json {
		err = a.printJSON(l)
	} else {
		err = a.printSections([][]string{{headline}}, causeRows(s, l), letterRows(s, l), remarkRows(l))
	}
	if err == nil && len(l.NotRead) > 0 {
		return errLettersNotRead
	}
	return err
}

// printSections prints tables with an empty line between them, and skips those that have no row.
func (a *app) printSections(sections ...[][]string) error {
	var tables []string
	for _, rows := range sections {
		var table strings.Builder
		_ = writeTable(&table, rows) // A Builder does not fail.
		if len(rows) > 0 {
			tables = append(tables, table.String())
		}
	}
	_, err := fmt.Fprint(a.out, strings.Join(tables, "\n"))
	return err
}

// clock formats a time in the scheduler's zone.
func (s subject) clock(t time.Time) string {
	zone, err := time.LoadLocation(s.config.Timezone)
	if err != nil {
		zone = time.UTC
	}
	return t.In(zone).Format(timeLayout)
}

func causeRows(s subject, l inspect.Letters) [][]string {
	if len(l.Causes) == 0 {
		return nil
	}
	rows := [][]string{{"COUNT", "NEWEST", "CAUSE"}}
	for _, cause := range l.Causes {
		rows = append(rows, []string{strconv.FormatInt(cause.Letters, 10), s.clock(cause.Newest), cause.Cause})
	}
	return rows
}

func letterRows(s subject, l inspect.Letters) [][]string {
	if len(l.Letters) == 0 {
		return nil
	}
	rows := [][]string{{"TIME", "SOURCE ID", "KEYS", "BYTES", "REASON"}}
	for _, letter := range l.Letters {
		reason := letter.Reason
		if reason == "" {
			reason = letter.Cause + " in " + letter.Topic
		}
		if letter.Unfit {
			reason += " (cannot be redriven)"
		}
		if letter.Body != nil {
			reason += "; body: " + strconv.Quote(string(letter.Body))
		}
		if len(letter.Answer) > 0 {
			reason += "; answer: " + strconv.Quote(string(letter.Answer))
		}
		keys := fmt.Sprintf("%.80s", terminal.Printable(strings.Join(letter.Keys, " ")))
		rows = append(rows, []string{s.clock(letter.At), letter.SourceID, keys, strconv.Itoa(letter.Size), reason})
	}
	return rows
}

func remarkRows(l inspect.Letters) (rows [][]string) {
	if more := l.Chosen - int64(len(l.Letters)); more > 0 && len(l.Letters) > 0 {
		rows = append(rows, []string{fmt.Sprintf("and %d older; `dead-letters --limit` lists more", more)})
	}
	for _, place := range l.NotRead {
		rows = append(rows, []string{"not read: " + place})
	}
	if l.Note != "" {
		rows = append(rows, []string{"note: " + l.Note})
	}
	return rows
}
