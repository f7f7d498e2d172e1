"""For each language, which nodes of its syntax tree are which terms.

An entry reads "kind part part ...". A part is a field of the node, or the position of a child.
`{part}` makes a block of it, and `=part` gives the term its text. `*` is every
child that no other part takes. Besides the kinds of terms there are "same", for a node that only
wraps another, and those that `lowering` has a method for.
"""

from harness.verify.syntax import Dialect

Grammar = dict[str, tuple[str, ...]]


def _grammar(table: dict[str, str]) -> Grammar:
    return {node: tuple(form.split()) for nodes, form in table.items() for node in nodes.split()}


_SHARED = {
    "identifier field_identifier property_identifier package_identifier": "name",
    "type_identifier primitive_type predefined_type": "type",
    "true false null nil none undefined boolean_literal": "keyword",
    "parenthesized_expression expression_statement else_clause": "same",
    "binary_expression unary_expression": "operator",
    "call_expression": "call function",
    "arguments argument_list parameters parameter_list": "list",
    "if_statement": "if condition {consequence} {alternative}",
    "return_statement": "return",
    "block": "block",
}

_PYTHON = {
    "module": "block",
    "integer float": "number",
    "string": "string",
    "concatenated_string": "joined",
    "interpolation": "same expression",
    "type": "type",
    "attribute": "member object =attribute",
    "subscript": "index value subscript",
    "call": "call function",
    "binary_operator unary_operator boolean_operator not_operator comparison_operator": "operator",
    "list tuple set dictionary expression_list pattern_list tuple_pattern list_pattern": "list",
    "union_pattern dict_pattern lambda_parameters": "list",
    "case_pattern dotted_name await": "same",
    "pair": "pair key value",
    "keyword_argument": "pair name value",
    "assignment augmented_assignment": "assign left right",
    "named_expression default_parameter typed_default_parameter": "assign name value",
    "delete_statement": "delete",
    "global_statement nonlocal_statement": "global",
    "elif_clause": "if condition {consequence}",
    "conditional_expression": "if 1 {0} {2}",
    "match_statement": "switch subject {body}",
    "case_clause": "case * {consequence}",
    "for_statement for_in_clause": "loop left right",
    "function_definition lambda": "function parameters",
    "class_definition": "class =name superclasses {body}",
    "raise_statement": "throw",
    "assert_statement": "assert",
    "import_statement import_from_statement": "imports",
}

_RUST = {
    "source_file declaration_list match_block": "block",
    "self shorthand_field_identifier": "name",
    "integer_literal float_literal negative_literal": "number",
    "string_literal raw_string_literal char_literal": "string",
    "field_expression": "member value =field",
    "scoped_identifier scoped_type_identifier": "member path =name",
    "index_expression": "index",
    "generic_function": "same function",
    "generic_type": "same type",
    "reference_expression": "same value",
    "unsafe_block try_expression await_expression reference_pattern": "same",
    "match_pattern": "same",
    "type_cast_expression": "cast value type",
    "let_condition": "matches value pattern",
    "array_expression tuple_expression tuple_pattern slice_pattern or_pattern": "list",
    "field_initializer_list closure_parameters": "list",
    "struct_expression": "same body",
    "tuple_struct_pattern": "call type",
    "field_initializer": "pair field value",
    "let_declaration parameter": "declare pattern value",
    "const_item static_item": "declare name value",
    "assignment_expression compound_assignment_expr": "assign left right",
    "if_expression": "if condition {consequence} {alternative}",
    "match_expression": "switch value {body}",
    "match_arm": "case pattern {value}",
    "for_expression": "loop pattern value",
    "function_item closure_expression": "function parameters",
    "impl_item": "class =type trait {body}",
    "macro_definition": "class =name",
    "return_expression": "return",
    "attribute_item inner_attribute_item": "attribute",
    "macro_invocation macro_rule": "macro",
    "use_declaration": "imports",
}

_GO = {
    "source_file statement_list var_declaration const_declaration var_spec_list": "block",
    "int_literal float_literal": "number",
    "interpreted_string_literal raw_string_literal rune_literal": "string",
    "selector_expression": "member operand =field",
    "qualified_type": "member package =name",
    "index_expression": "index operand index",
    "expression_list literal_element": "same",
    "composite_literal": "same body",
    "type_conversion_expression type_assertion_expression": "cast operand type",
    "literal_value": "list",
    "keyed_element": "pair key value",
    "var_spec const_spec": "declare name value",
    "short_var_declaration": "declare left right",
    "assignment_statement": "assign left right",
    "inc_statement dec_statement": "assign 0",
    "expression_switch_statement": "switch value {*}",
    "expression_case default_case": "case value {*}",
    "range_clause": "loop left right",
    "function_declaration method_declaration func_literal": "function parameters",
    "import_spec": "imports",
}

_JAVASCRIPT = {
    "program statement_block class_body switch_body": "block",
    "lexical_declaration variable_declaration export_statement": "block",
    "this shorthand_property_identifier shorthand_property_identifier_pattern": "name",
    "private_property_identifier import meta_property": "name",
    "number": "number",
    "string template_string regex": "string",
    "template_substitution await_expression non_null_expression computed_property_name": "same",
    "type_annotation class_heritage extends_clause": "same",
    "member_expression": "member object =property",
    "subscript_expression": "index object index",
    "new_expression": "call constructor",
    "as_expression satisfies_expression": "cast",
    "array object array_pattern object_pattern formal_parameters": "list",
    "pair pair_pattern": "pair key value",
    "variable_declarator public_field_definition": "declare name value",
    "field_definition": "declare property value",
    "required_parameter optional_parameter": "declare pattern value",
    "assignment_expression augmented_assignment_expression assignment_pattern": "assign left right",
    "update_expression": "assign argument",
    "ternary_expression": "if condition {consequence} {alternative}",
    "switch_statement": "switch value {body}",
    "switch_case switch_default": "case value {body}",
    "for_in_statement": "loop left right",
    "function_declaration function_expression method_definition": "function parameters",
    "generator_function_declaration generator_function": "function parameters",
    "arrow_function": "function parameters|parameter",
    "class_declaration class": "class =name * {body}",
    "throw_statement": "throw",
    "import_statement": "imports",
}

_C = {
    "translation_unit compound_statement": "block",
    "number_literal": "number",
    "string_literal char_literal": "string",
    "concatenated_string": "joined",
    "field_expression": "member argument =field",
    "subscript_expression": "index argument index",
    "cast_expression": "cast value type",
    "pointer_declarator array_declarator": "same declarator",
    "pointer_expression": "same",
    "initializer_list": "list",
    "init_declarator": "declare declarator value",
    "preproc_def preproc_function_def": "declare name value",
    "preproc_arg": "number",
    "assignment_expression": "assign left right",
    "update_expression": "assign argument",
    "conditional_expression": "if condition {consequence} {alternative}",
    "switch_statement": "switch condition {body}",
    "case_statement": "case value {*}",
    "function_definition": "function parameters",
}

_SCRIPT = _grammar(_SHARED | _JAVASCRIPT)
GRAMMARS: dict[Dialect, Grammar] = {
    "python": _grammar(_SHARED | _PYTHON),
    "rust": _grammar(_SHARED | _RUST),
    "go": _grammar(_SHARED | _GO),
    "javascript": _SCRIPT,
    "typescript": _SCRIPT,
    "tsx": _SCRIPT,
    "c": _grammar(_SHARED | _C),
}

OPERATORS = {
    **dict.fromkeys(("===", "is"), "=="),
    **dict.fromkeys(("!==", "is not"), "!="),
    **{"&&": "and", "||": "or", "??": "or", "!": "not"},
}
