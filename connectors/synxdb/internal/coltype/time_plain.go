package coltype

import "encoding/binary"

// pattern tests eight bytes at once, since every time in a stream of text passes it.
type pattern struct{ lowest, room uint64 }

const patternSize = 8

// patternOf takes separators, which must match, and for each digit the highest that is allowed.
func patternOf(highest string) (p pattern) {
	for i := range patternSize {
		lowest, span := highest[i], byte(0)
		if lowest-'0' <= 9 {
			lowest, span = '0', lowest-'0'
		}
		p.lowest |= uint64(lowest) << (8 * i)
		p.room |= uint64(0x7F-span) << (8 * i)
	}
	return p
}

// endsAt reports whether the bytes before end match. A byte that is too high carries into its top bit.
func (p pattern) endsAt(text string, end int) bool {
	above := binary.LittleEndian.Uint64([]byte(text[end-patternSize:end])) ^ p.lowest
	return (above|(above+p.room))&0x8080808080808080 == 0
}

var yearPattern, dayPattern, clockPattern = patternOf("9999-19-"), patternOf("99-19-39"), patternOf("29:59:59")

// isPlainTime reports whether text has the usual form of ISO 8601 for a date or a timestamp type. The database checks the calendar.
func (t *Type) isPlainTime(text string) bool {
	const dateEnd, clockEnd, mostDecimals = len("2026-05-04"), len("2026-05-04T09:30:12"), 6
	if len(text) < dateEnd || !yearPattern.endsAt(text, patternSize) || !dayPattern.endsAt(text, dateEnd) {
		return false
	}
	if t.Class == date || len(text) < clockEnd {
		return t.Class == date && len(text) == dateEnd
	}
	if text[dateEnd] != ' ' && text[dateEnd] != 'T' || !clockPattern.endsAt(text, clockEnd) || text[dateEnd+1] == '2' && text[dateEnd+2] > '3' {
		return false
	}
	rest := text[clockEnd:]
	if len(rest) > 1 && rest[0] == '.' && rest[1]-'0' <= 9 {
		n := 2
		for n < len(rest) && n <= mostDecimals && rest[n]-'0' <= 9 {
			n++
		}
		rest = rest[n:]
	}
	if t.Class == timestamp {
		return rest == ""
	}
	return rest == "Z" || rest == "+00" || rest == "+00:00" || rest == "" && t.ZoneKnown && t.Maker != FromRows
}
