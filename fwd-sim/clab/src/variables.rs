//! `${NAME}`, `${NAME:=default}` and their kin. An unset name with no default stays as written.

/// `lookup` gives a variable's value.
pub(crate) fn substitute(text: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some((before, inside)) = rest.split_once("${")
        && let Some((expression, after)) = inside.split_once('}')
    {
        let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let operation = expression.trim_start_matches(in_name);
        let value = lookup(&expression[..expression.len() - operation.len()]);
        // After a colon, the default also stands in for an empty value.
        let (value, operation) = match operation.strip_prefix(':') {
            Some(operation) => (value.filter(|value| !value.is_empty()), operation),
            None => (value, operation),
        };
        let default = operation.strip_prefix(['=', '-']).map(str::to_owned);
        result += before;
        result += &value
            .or(default)
            .unwrap_or_else(|| format!("${{{expression}}}"));
        rest = after;
    }
    result + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_work_as_in_a_shell() {
        let lookup = |name: &str| match name {
            "SET" => Some("1".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        let text = "${SET:=2} ${UNSET:=a:b} ${EMPTY:-3} [${EMPTY-4}] ${UNSET} ${open";
        assert_eq!(substitute(text, lookup), "1 a:b 3 [] ${UNSET} ${open");
    }
}
