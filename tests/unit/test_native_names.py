"""A symbol reads as its source does, and the function that asked is found past its wrappers."""

import pytest

from _aprof.analysis.native_functions import main_function, past_wrappers
from _aprof.runtime.profile import Place
from _aprof.symbols.demangling import readable

SYMBOLS = {
    "xmlParseElement.part.0.cold": "xmlParseElement",
    "malloc@@GLIBC_2.2.5": "malloc",
    "_Znwm": "operator new",
    "_ZnamSt11align_val_t": "operator new[]",
    "_ZN12_GLOBAL__N_14fillEi": "fill",
    "_ZNK4shop4CartclEv": "shop::Cart::operator()",
    "_ZN4shoplsERNS_4CartEi": "shop::operator<<",
    "_ZNK4shop4Cart4nameB5cxx11Ev": "shop::Cart::name",
    "_ZN4shop4makeIdEEPT_m": "shop::make",  # double* shop::make<double>(unsigned long)
    "_ZNSt6vectorIiSaIiEE7reserveEm": "std::vector::reserve",
    "_ZN4pyo35types6string8PyString6to_str17h0123456789abcdefE": "pyo3::types::string::PyString::to_str",
    "_ZN5alloc7raw_vec19RawVec$LT$T$C$A$GT$8grow_one17h0123456789abcdefE": "alloc::raw_vec::RawVec::grow_one",
    "_ZN49_$LT$shop..Cart$u20$as$u20$core..clone..Clone$GT$5clone17h0123456789abcdefE": "shop::Cart::clone",
    "_ZN4shop4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE": "shop::main::{{closure}}",
    "_RNvC4shop4fill": "shop::fill",
    "__pyx_pf_4lxml_5etree_36fromstring": "lxml.etree.fromstring",
    "__pyx_f_4lxml_5etree_11_BaseParser__parseDoc": "lxml.etree._BaseParser._parseDoc",
    "_Znot a symbol": "_Znot a symbol",
}


@pytest.mark.parametrize(("symbol", "name"), SYMBOLS.items())
def test_a_symbol_reads_as_in_its_source(symbol, name):
    assert readable(symbol) == name


def stack(text):
    return tuple(Place(name, "lib", "<native>") for name in text.split(" < "))


@pytest.mark.parametrize(
    "text",
    [
        "operator new < std::allocator::allocate < std::vector::reserve < ASKED < main",
        "xmlMalloc < xmlStrndup < ASKED",
        "CRYPTO_malloc < CRYPTO_zalloc < ASKED",
        "__rust_alloc < alloc::raw_vec::finish_grow < ASKED < core::ops::call_once",
        "c10::alloc_cpu < c10::DefaultCPUAllocator::allocate < ASKED",
        "lib+0x10 < sqlite3Malloc < ASKED",
        "ASKED < outer_malloc",
    ],
)
def test_wrappers_are_passed_over(text):
    assert past_wrappers(stack(text))[0].function == "ASKED"


@pytest.mark.parametrize("name", ["allocate_rows", "ImagingAllocateArray", "BIO_new", "lib+0x10"])
def test_a_function_that_allocates_for_a_purpose_is_no_wrapper(name):
    assert past_wrappers(stack(f"{name} < main"))[0].function == name


def test_where_many_functions_ask_their_common_caller_is_named():
    stacks = [(stack(f"field{n} < decode < load < main"), 10) for n in range(9)]
    found = main_function([*stacks, (stack("other < main"), 10)])
    assert found == (stack("decode < load < main"), 90, False)
    assert main_function([*stacks, (stack("other < main"), 100)]) == (stack("other < main"), 100, True)


def test_ways_through_stripped_functions_meet_again_at_the_next_name():
    ways = "lib+0x20", "lib+0x30 < lib+0x20", "lib+0x40"
    found = main_function((stack(f"lib+0x10 < {way} < insert < main"), 10) for way in ways)
    assert [place.function for place in found.frames] == ["lib+0x10", "...", "insert", "main"]
