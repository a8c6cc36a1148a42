//! Results as JUnit XML: one suite, with a test case for each document.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::{FailOn, Outcome};
use crate::check::input::Skipped;
use crate::check::{Checked, Located};
use crate::model::text::printable;

type Xml = Writer<Vec<u8>>;

pub fn report(Outcome { results, skipped }: &Outcome, fail_on: FailOn) -> anyhow::Result<String> {
    let has_failed =
        |result: &&Checked| result.findings.iter().any(|finding| fail_on.fails(finding));
    let counts = [
        ("tests", results.len() + skipped.len()),
        ("failures", results.iter().filter(has_failed).count()),
        ("errors", 0),
        ("skipped", skipped.len()),
    ];
    let counts = counts.map(|(name, count)| (name, count.to_string()));
    let cases = |xml: &mut Xml| {
        results.iter().try_for_each(|result| checked_case(xml, result, fail_on))?;
        skipped.iter().try_for_each(|skipped| skipped_case(xml, skipped))
    };

    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attribute(("name", "plimsoll check"));
        let suite =
            suite.with_attributes(counts.iter().map(|(name, count)| (*name, count.as_str())));
        suite.write_inner_content(cases).map(drop)
    })?;
    Ok(String::from_utf8(xml.into_inner())? + "\n")
}

fn checked_case(xml: &mut Xml, result: &Checked, fail_on: FailOn) -> io::Result<()> {
    let (failing, others): (Vec<_>, Vec<_>) =
        result.findings.iter().partition(|it| fail_on.fails(it));
    let lines = |findings: &[&Located]| {
        let line = |Located { reported, file, line }: &&Located| {
            format!(
                "{}:{line}: {} {}",
                printable(file),
                reported.finding.severity.as_str(),
                reported.line()
            )
        };
        findings.iter().map(line).collect::<Vec<_>>().join("\n")
    };
    case(xml, &result.subject, &result.file, result.line, |xml| {
        // Most readers show one failure of a case, and no more.
        if let Some(Located { reported, .. }) = failing.first() {
            let attributes = [("type", reported.rule), ("message", &reported.detail())];
            let failure = xml.create_element("failure").with_attributes(attributes);
            failure.write_text_content(BytesText::new(&lines(&failing)))?;
        }
        if !others.is_empty() {
            xml.create_element("system-out").write_text_content(BytesText::new(&lines(&others)))?;
        }
        Ok(())
    })
}

fn skipped_case(xml: &mut Xml, Skipped { file, line, reason }: &Skipped) -> io::Result<()> {
    case(xml, &format!("line {line}"), file, *line, |xml| {
        xml.create_element("skipped")
            .with_attribute(("message", reason.as_str()))
            .write_empty()
            .map(drop)
    })
}

fn case(
    xml: &mut Xml,
    name: &str,
    file: &str,
    line: usize,
    content: impl FnOnce(&mut Xml) -> io::Result<()>,
) -> io::Result<()> {
    let (name, file, line) = (printable(name), printable(file), line.to_string());
    let attributes = [("name", &*name), ("classname", &file), ("file", &file), ("line", &line)];
    xml.create_element("testcase")
        .with_attributes(attributes)
        .write_inner_content(content)
        .map(drop)
}
