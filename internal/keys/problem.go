package keys

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Problem is one error or warning about a config: where it is, what was found, and how to fix it.
type Problem struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	Key  string `json:"key,omitempty"`
	// Value is left out where it may be a secret.
	Value   string `json:"value,omitempty"`
	Message string `json:"message"`
	// Warning marks a problem that does not stop the config from being used.
	Warning bool `json:"warning,omitempty"`
}

func (p Problem) String() string {
	var parts []string
	if p.File != "" && p.Line > 0 {
		parts = append(parts, fmt.Sprintf("%s:%d", p.File, p.Line))
	} else if p.File != "" {
		parts = append(parts, p.File)
	}
	if p.Warning {
		parts = append(parts, "warning")
	}
	if p.Value != "" {
		parts = append(parts, p.Key+" is "+strconv.Quote(p.Value))
	} else if p.Key != "" {
		parts = append(parts, p.Key)
	}
	return strings.Join(append(parts, p.Message), ": ")
}

// Problems is a list of errors and warnings.
type Problems []Problem

// Errors returns the problems that are not warnings.
func (ps Problems) Errors() Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Warning })
}

// Warnings returns the problems that are warnings.
func (ps Problems) Warnings() Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return !p.Warning })
}

// String puts each problem on a line of its own.
func (ps Problems) String() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Report gathers the problems of one file.
type Report struct {
	File string
	// Hints may be nil.
	Hints    Hints
	Problems Problems
	URLs     []NamedURL

	errors int
	// text is that of the file, if it is YAML.
	text []byte
}

// Errors counts the errors that have been added.
func (r *Report) Errors() int { return r.errors }

const (
	maxProblems    = 100 // for one file; more are of no use to a reader
	maxQuotedValue = 80
)

// Add adds a problem, unless there are too many.
func (r *Report) Add(p Problem) {
	if !p.Warning {
		r.errors++
	}
	if p.Warning && len(r.Problems) >= maxProblems || r.errors > maxProblems {
		return
	}
	p.File = cmp.Or(p.File, r.File)
	p.Key, p.Value = Shorten(p.Key), Shorten(p.Value)
	r.Problems = append(r.Problems, p)
}

// SortedByLine returns the problems.
func (r *Report) SortedByLine() Problems {
	slices.SortStableFunc(r.Problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return r.Problems
}

// Shorten cuts a user's text to a length that a problem can quote.
func Shorten(text string) string {
	if len(text) <= maxQuotedValue {
		return text
	}
	return strings.ToValidUTF8(text[:maxQuotedValue], "") + "…"
}
