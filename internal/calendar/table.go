package calendar

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/bufferbridge/bufferbridge/internal/window"
)

// Lists and JSON are both read as rows. Publishers choose their own columns, so a column is judged by what it holds, and
// by its heading where that is a common one. Headings are compared as plainHeading writes them.

var (
	// nameHeadings has the best first.
	nameHeadings = strings.Fields(`name holidayname title holiday summary nom nomjourferie 名称 名稱 节日 節日 节假日 假期
		description note comment 备注`)
	// remarkHeading matches the columns that never say whether a day is off. Nager.Date's global repeats its counties.
	remarkHeading = regexp.MustCompile(`name|^(u?id|url|notes?|comments?|remarks?|description|备注|備註|weekday|bunting|fixed|global|launchyear)$` +
		`|^(created|updated|modified)`)
	kindHeading = regexp.MustCompile(`^(list|types?|kind|category|regions?|zones?|states?|count(y|ies|ry|rycode)|(sub)?divisions?)$`)
	endHeading  = regexp.MustCompile(`^(end|enddate|to|until|days|duration|length)$`)
	// offFlags has the value by which each such column marks a day off.
	offFlags = map[string]bool{"isoffday": true, "isdayoff": true, "isholiday": true, "isworkday": false, "isworkingday": false, "working": false}
	truths   = map[string]bool{"true": true, "yes": true, "1": true, "false": false, "no": false, "0": false}

	// moreDates matches a cell that is really a time, a second date or the end of a range, such as "to 02-12" or "~ 12".
	moreDates = regexp.MustCompile(`(?i)\d{4}[-/.年]\d\d?[-/.月]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\b\d{8}\b|\d:\d\d` +
		`|^(\.\.|[-–—~～至到]|to|until|through)\s*\d`)
	// workingName matches a cell that would be misread if it were taken to describe a day off.
	workingName = regexp.MustCompile(`(?i)^\+|^(班|工作日|work|working)$|^(make-?up )?work(ing)? ?day\b`)
)

// columnsMax bounds the work, which grows with rows times columns.
const columnsMax = 50

// row is a date or a range of them, and what else the file says of it.
type row struct {
	line  int
	dates []window.Date
	// working is set by a + before the date.
	working bool
	// cells holds the other values by their headings.
	cells map[string]string
}

type table struct {
	rows []row
	// headings are in the order of the file.
	headings []string
	// days counts the rows' dates.
	days int
}

func (t *table) add(r row, headings []string) error {
	for _, heading := range headings {
		if !slices.Contains(t.headings, heading) {
			t.headings = append(t.headings, heading)
		}
		if len(t.headings) > columnsMax {
			return errorAt(r.line, "the file has more than the limit of %d columns or keys: remove some", columnsMax)
		}
	}
	t.rows = append(t.rows, r)
	t.days += len(r.dates)
	return checkDayCount(t.days, r.line)
}

func plainHeading(heading string) string {
	return strings.ToLower(strings.NewReplacer(" ", "", "_", "", "-", "").Replace(heading))
}

// nameColumn returns the best of the nameHeadings, or else the column with the most different words in it.
func (t *table) nameColumn() (best string) {
	for _, known := range nameHeadings {
		if i := slices.IndexFunc(t.headings, func(h string) bool { return plainHeading(h) == known }); i >= 0 {
			return t.headings[i]
		}
	}
	most := 0
	for _, heading := range t.headings {
		plain := plainHeading(heading)
		_, isFlag := offFlags[plain]
		names := map[string]bool{}
		for _, r := range t.rows {
			_, err := window.ParseDays(r.cells[heading])
			if isWeekday := err == nil; !isWeekday && strings.ContainsFunc(r.cells[heading], unicode.IsLetter) {
				names[r.cells[heading]] = true
			}
		}
		if len(names) > most && !isFlag && !kindHeading.MatchString(plain) {
			best, most = heading, len(names)
		}
	}
	return best
}

// listings returns the rows with their values in a column as their kinds, or nil if the column does not sort them.
func (t *table) listings(heading, nameColumn string) []listing {
	listings := make([]listing, len(t.rows))
	values := map[string]bool{}
	isTruth := false
	for i, r := range t.rows {
		value := strings.ReplaceAll(r.cells[heading], strconv.Itoa(r.dates[0].Year()), "") // A year is no kind.
		listings[i] = listing{line: r.line, title: r.cells[nameColumn], kind: value}
		values[value] = true
		_, found := truths[strings.ToLower(value)]
		isTruth = isTruth || found && len(value) > 1
	}
	varies := len(values) > 1
	delete(values, "")
	sorts := len(values) > 1 && countKinds(listings, 2) > 0 && !t.follows(heading, "Mon") && !t.follows(heading, "Jan") ||
		slices.ContainsFunc(listings, func(l listing) bool { return kindWords.MatchString(l.kind) })
	if !varies || !sorts && !isTruth && !kindHeading.MatchString(plainHeading(heading)) {
		return nil
	}
	for i, r := range t.rows {
		if r.cells[heading] != "" {
			listings[i].kind = heading + ": " + r.cells[heading]
		}
	}
	return listings
}

// follows reports whether a column only spells a part of the date, such as the weekday in some language. The part is
// given as a layout of time.Format.
func (t *table) follows(heading, layout string) bool {
	valueOf, partOf := map[string]string{}, map[string]string{}
	for _, r := range t.rows {
		part, value := r.dates[0].Time().Format(layout), r.cells[heading]
		if cmp.Or(valueOf[part], value) != value || cmp.Or(partOf[value], part) != part {
			return false
		}
		valueOf[part], partOf[value] = value, part
	}
	return true
}

// readTable adds the days of the rows. The filters apply only if the rows are of several kinds, so that those meant for a
// feed leave alone the plain list beside it.
func (r *Reader) readTable(text string, parse func(string) (*table, error)) error {
	t, err := parse(text)
	if err != nil {
		return err
	}
	r.file.HasDated = len(t.rows) > 0
	nameColumn, flagColumn := t.nameColumn(), ""
	var others []string
	var sorted [][]listing
	for _, heading := range t.headings {
		_, isFlag := offFlags[plainHeading(heading)]
		switch {
		case isFlag:
			flagColumn = heading
		case heading != nameColumn && !remarkHeading.MatchString(plainHeading(heading)):
			others = append(others, heading)
			if listings := t.listings(heading, nameColumn); listings != nil {
				sorted = append(sorted, listings)
			}
		}
	}
	days := make([]Day, len(t.rows))
	for i, row := range t.rows {
		days[i], err = row.day(nameColumn, flagColumn, others)
		if err != nil {
			return err
		}
	}
	dropped, err := r.chooseRows(sorted)
	if err != nil {
		return err
	}
	for i, day := range days {
		if dropped[i] {
			continue
		}
		for _, date := range t.rows[i].dates {
			day.Date = date
			if err := r.days.add(day); err != nil {
				return err
			}
		}
	}
	return nil
}

// chooseRows takes the listings of each column that sorts the rows, and returns the indexes of the rows to drop. A row
// with no value in a column is for everyone, so description keeps it.
func (r *Reader) chooseRows(sorted [][]listing) (map[int]bool, error) {
	dropped := map[int]bool{}
	var undecided [][]listing
	for _, column := range sorted {
		described := map[int]bool{}
		for i, l := range column {
			if r.matches("description", r.options.Description, l.kind) {
				described[i] = true
			}
		}
		for i, l := range column {
			included, excluded := r.includes(l), r.excludes(l)
			if !included || excluded || len(described) > 0 && l.kind != "" && !described[i] {
				dropped[i] = true
			}
		}
		if len(dropped) == len(column) {
			return nil, nothingKept(column[0].line)
		}
		if len(described) == 0 && len(r.options.Include) == 0 {
			undecided = append(undecided, column)
		}
	}
	for _, column := range undecided {
		var left []listing
		for i, l := range column {
			if !dropped[i] {
				left = append(left, l)
			}
		}
		if kindsAmong(left) > 1 {
			return nil, refuseKinds(left)
		}
	}
	return dropped, nil
}

// day returns what the row says of each of its dates. It refuses a row with a cell that would change its meaning.
func (r row) day(nameColumn, flagColumn string, others []string) (Day, error) {
	day := Day{Off: !r.working, Name: cleanName(r.cells[nameColumn]), Line: r.line}
	for _, heading := range others {
		cell := r.cells[heading]
		date, _ := window.ParseDate(cell) // Anything else gives no date.
		if cell != "" && date != r.dates[0] && (moreDates.MatchString(cell) || endHeading.MatchString(plainHeading(heading))) {
			return day, notOneDay(r.line, fmt.Sprintf("%.40q under %.30q", cell, heading))
		}
	}
	if flagColumn != "" {
		value, found := truths[strings.ToLower(r.cells[flagColumn])]
		if !found {
			return day, errorAt(r.line, "%q is %.30q here: write true or false", flagColumn, r.cells[flagColumn])
		}
		day.Off = day.Off && value == offFlags[plainHeading(flagColumn)]
		return day, nil
	}
	_, isTruth := truths[strings.ToLower(day.Name)]
	for _, heading := range append([]string{nameColumn}, others...) {
		if cell := r.cells[heading]; day.Off && (isTruth || workingName.MatchString(cell) || isWorkingTitle(cell, nil)) {
			return day, errorAt(r.line, "%.40q may mean a working day: put + before the date if it is one, or change the text if it is a day off", cell)
		}
	}
	return day, nil
}

func notOneDay(line int, found string) error {
	return errorAt(line, "%s looks like a date, a time or a number, not a name: give whole days, one date on a line, "+
		"or a range such as 2027-02-05..2027-02-12", found)
}
