package calendar

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Many files list more than one place's days off: observances, or other regions' holidays. They mark each entry with its
// kind, in words of their own. Which kinds are days off is the user's to say, so such a file is refused until the filters
// have dealt with each kind.

var (
	workingDefault = []string{"上班", "补班", "補班", "（班）", "(班)"}
	// notWorking matches titles such as 停止上班 (work is suspended), which contain a default mark but are days off.
	notWorking = regexp.MustCompile(`(不|不用|不必|[无無][需须須]?|免|停止|暂停|暫停)[上补補]班`)
	// kindWords matches a mark that is a kind even if only one entry has it.
	kindWords = regexp.MustCompile(`(?i)^((\S+ ){0,3}(holiday|observance)|national|regional|local|optional)$|^public holiday in\b`)
)

func isWorkingTitle(title string, marks []string) bool {
	if len(marks) > 0 {
		return containsAny(title, marks)
	}
	return containsAny(title, workingDefault) && !notWorking.MatchString(title)
}

// listing is what the filters see of an event or a row.
type listing struct {
	line int
	// kind is empty if the entry has none.
	title, kind string
}

// countKinds returns how many of the listings' marks are kinds and not remarks: those that are said of so many different
// titles, or that have the words of a kind.
func countKinds(listings []listing, titlesLeast int) (count int) {
	titles := map[string]map[string]bool{}
	for _, l := range listings {
		if l.kind == "" || containsAny(l.title, []string{l.kind}) {
			continue
		}
		if titles[l.kind] == nil {
			titles[l.kind] = map[string]bool{}
		}
		titles[l.kind][l.title] = true
	}
	for kind, said := range titles {
		if len(said) >= titlesLeast || kindWords.MatchString(kind) {
			count++
		}
	}
	return count
}

// kindsShownMax keeps a refusal to a few lines.
const kindsShownMax = 8

// refuseKinds lists the kinds that are left, the commonest first.
func refuseKinds(left []listing) error {
	byKind := map[string][]listing{}
	for _, l := range left {
		if l.kind != "" {
			byKind[l.kind] = append(byKind[l.kind], l)
		}
	}
	kinds := slices.SortedFunc(maps.Keys(byKind), func(a, b string) int {
		return cmp.Or(len(byKind[b])-len(byKind[a]), cmp.Compare(a, b))
	})
	var shown []string
	for _, kind := range kinds[:min(len(kinds), kindsShownMax)] {
		shown = append(shown, fmt.Sprintf("%.60q (%d, such as %.30q)", kind, len(byKind[kind]), byKind[kind][0].title))
	}
	if len(kinds) > kindsShownMax {
		shown = append(shown, fmt.Sprintf("and %d more", len(kinds)-kindsShownMax))
	}
	return errorAt(left[0].line, "the file has kinds of entry that may not be days off for you: %s. "+
		"Name those that are under description, or the others under exclude; a part of a kind's text will do", strings.Join(shown, ", "))
}

// kindsAmong returns how many different kinds the listings have. To have none counts as one.
func kindsAmong(listings []listing) int {
	kinds := map[string]bool{}
	for _, l := range listings {
		kinds[strings.ToLower(l.kind)] = true
	}
	return len(kinds)
}

// FilterText is one text of a filter, which is named by its key.
type FilterText struct{ Key, Text string }

// matches reports whether one of a filter's texts is in the value, and notes those that are.
func (r *Reader) matches(key string, texts []string, value string) (found bool) {
	value = strings.ToLower(value)
	for _, text := range texts {
		if strings.Contains(value, strings.ToLower(text)) {
			r.matched[FilterText{key, text}] = true
			found = true
		}
	}
	return found
}

func (r *Reader) includes(l listing) bool {
	return len(r.options.Include) == 0 || r.matches("include", r.options.Include, l.title)
}

func (r *Reader) excludes(l listing) bool {
	return r.matches("exclude", r.options.Exclude, l.title+"\n"+l.kind)
}

// Unmatched returns the filters' texts that no entry of the files has. Such a text is misspelled, and keeps or drops
// other days than were meant.
func (r *Reader) Unmatched() (unmatched []FilterText) {
	note := func(key string, texts []string) {
		for _, text := range texts {
			if !r.matched[FilterText{key, text}] {
				unmatched = append(unmatched, FilterText{key, text})
			}
		}
	}
	note("include", r.options.Include)
	note("exclude", r.options.Exclude)
	note("description", r.options.Description)
	return unmatched
}

func nothingKept(line int) error {
	return errorAt(line, "the filters keep none of this file's days off: mend them, or take the file out of the calendar")
}
