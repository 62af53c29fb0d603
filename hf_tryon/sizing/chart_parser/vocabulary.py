"""The terms of size charts, in lower case and without accents. Of two matches at one offset, the first listed wins."""

from hf_tryon.sizing.chart_parser.quantities import UNIT_PATTERNS

_PIT = r"(?:arm ?pit|under ?arm|pit|arm ?hole)"
_TOP = r"(?:high(?:est)? (?:point )?(?:of )?(?:the )?)?shoulder(?: point| seam)?"
_BACK = r"(?:cent(?:er|re) (?:of )?(?:the )?(?:back|neck)(?: neck)?|c ?bn?|nape|(?:back )?neck|collar)"

# Each entry has the tags of a term and its spellings, which match whole words.
PHRASES = (
    ("chest flat", rf"{_PIT} (?:to |2 )?{_PIT}|p2p|ptp"),
    ("shoulder", r"shoulder (?:seam )?to shoulder(?: seam)?|(?:across|cross) (?:the )?shoulders?|yoke"),
    ("sleeve", rf"(?:from )?{_TOP} to (?:the )?(?:cuff|wrist|sleeve(?: hem| end)?)"),
    ("sleeve spine", rf"(?:from )?{_BACK} to (?:the )?(?:cuff|wrist|sleeve(?: hem| end)?)|yuki"),
    ("top", rf"(?:from )?(?:{_TOP}|{_BACK}|top|hps|hsp) to (?:the )?(?:bottom hem|bottom|hem|floor)"),
    ("top", rf"from (?:the )?{_TOP}|(?:from )?(?:high(?:est)? (?:point )?(?:of )?shoulder(?: point)?|hps|hsp|snp)"),
    ("spine", rf"from (?:the )?{_BACK}|cent(?:er|re) (?:of )?back(?: neck)?|cbn?|raglan"),
    ("other", r"(?:shoulder|nape|neck|back|waist|bust) to (?:waist|bust|hip|knee|floor|hem)|under ?bust|across back"),
    ("other", r"(?:upper|top) arm|high (?:hip|bust)|torso|bodice|arm ?holes?|head|foot|calf|wrist|biceps?"),
    ("filler", r"(?:from|below|above|under|down from|excl\w*|incl\w*|without) (?:the |top )?[a-z]+(?: hole| band)?"),
    ("filler", r"seam to seam|edge to edge|side to side|in(?= cm| inch| centi| mm)|at|of|de|du|des|del|di|da|la"),
    ("inseam", r"in ?seams?|in(?:side|ner) (?:leg|seam)|inleg|leg(?= length)"),
    ("inseam", r"entre ?jambes?|entrepierna|entreperna\w*|interno gamba"),
    ("length lower", r"out ?seam|out(?:side|er) (?:leg|seam)"),
    ("lower", r"skirt"),
    ("length", r"lengths?|lenght|legnth|len|lgth|longueur|largo|longitud"),
    ("length spine", r"cbl"),
    ("length", r"lunghezza|comprimento|dlugosc|длина"),
    ("width", r"widths?|widht|wide|breadth|largeur|ancho|anchura|larghezza|largura|szerokosc|ширина"),
    ("round", r"circ\w*|girth|(?:all )?a?round|full|tour|contorno|obwod|обхват"),
    ("flat", r"half|(?<!\d )1/2|(?:laid |lay |lying )?flat|across|demi|a plat|halbe?|flach|[x*\u00d7] ?2"),
    ("chest", r"chest|bust|breast|poitrine|buste|pecho|busto|petto|torace|torax|peito|klatk\w+|груд\w+"),
    ("waist", r"waist(?: ?band|line)?|cintura|(?:giro)?vita|ceinture|midje\w*|tali\w+|тали\w+"),
    ("hip", r"hips?|hipline|seat|hanches?|bassin|caderas?|fianchi|quadril|biod\w+|бед\w+"),
    ("sleeve", r"slee?vee?s?|slv|arms?(?! ?hole| opening)|manches?|mangas?|manic(?:a|he)|rekaw\w*|рукав\w*"),
    ("shoulder", r"sho?ul?ders?|sholders?|epaules?|carrure|hombros?|spall[ae]|ombros?|ramion\w*|плеч\w*"),
    ("neck", r"neck(?:line)?|collar|col|cou|encolure|cuello|collo|gola"),
    ("detail", r"hem|bottom|sweep|cuffs?|(?:leg|arm) opening|rise|pockets?|hood|straps?|slit"),
    ("detail", r"zip(?:per)?|fly|belt|loop|vent|lining|flap|tie|logo|print|bas de jambe|ourlet|orlo"),
    ("other", r"muscle|thighs?|knee|leg|ankle|crotch|cuisse|muslo|coscia|oberschenkel\w*"),
    ("aspect", r"opening|drop|depth|slope|rib|trim|stand|spread|placket|position"),
    ("height", r"height|stature|altura|altezza|hauteur|korpergro(?:ss|ß)e|身高|身長|신장|키"),
    ("other", r"weight|kg|lbs?|price|sku|qty|stock|notes?|comments?|cup|colou?r|体重"),
    ("other age", r"ages?|alter|edad|idade|年齢|年龄|나이"),
    ("minimum", r"min(?:imum)?"),
    ("maximum", r"up to"),
    ("tolerance", r"tol|tolerance|grade|grading"),
    ("qualifier", r"(?:slim|regular|classic|relaxed|loose|tailored|standard|modern) fit"),
    ("wearer", r"to fits?|fits?|your|to suit|suits|recommended|suggested|wearer|model"),
    ("body", r"body|corps|cuerpo|corpo"),
    ("garment", r"garments?|products?|finished|actual|item|clothes|clothing|vetement|prenda"),
    ("size", r"sizes?|sizing|tallas?|tagli[ae]|tamanho|gro(?:ss|ß)en?|groesse|maat|storlek|rozmiar|размер|label"),
    ("region", r"us|usa|uk|eur?|europe|aus?|fr|it|jp|intl?|international|alpha|numeric"),
    ("taille", r"tailles?"),  # French for size; French and German for waist
    ("stretched", r"stretch(?:ed)?|extended|max(?:imum)?"),
    ("relaxed", r"relaxed|unstretched|regular|reg"),
    ("front", r"front|cf|side|shortest|devant"),
    ("back", r"back|longest|dos|espalda"),
    ("qualifier", r"total|overall|shirt|dress|pants?|trousers?|jacket|coat|top|short|tall|petite|low|tag(?:ged)?"),
    ("long", r"long"),
    ("natural", r"natural"),
    *((unit, names.replace('|"', "")) for unit, names in UNIT_PATTERNS.items()),
)

# These also match inside a longer word: German, Dutch and Swedish compounds, and scripts without spaces.
STEMS = (
    ("sleeve spine", r"裄丈|ゆき丈|连肩袖长?|화장"),
    ("sleeve length", r"袖[丈长長]|そで丈|소매(?: ?길이)?|팔 ?길이"),
    ("chest flat", r"身幅|胸[宽寬]|半胸围|가슴 ?단면"),
    ("chest", r"\b(?:brust|borst|brost|ober(?=weite))|胸[围圍囲]|バスト|胸[回周]り|チェスト|가슴"),
    ("shoulder", r"\b(?:schulter|schouder|axel)|肩[幅宽寬]|어깨"),
    ("sleeve", r"\b(?:a?e?rmel|mouw|arm(?=la))"),
    ("neck", r"\b(?:kragen|hals)|[领領][围圍]|首[回周]り|목 ?둘레"),
    ("waist", r"\b(?:taillen(?=\w)|taille(?=om|wijdte|breedte)|bund)|腰[围圍]|ウエスト|허리"),
    ("hip", r"\b(?:hu?e?ft|heup|gesa(?:ss|ß))|臀[围圍]|ヒップ|엉덩이"),
    ("inseam", r"\b(?:innenbein|schritt(?=l)|binnenbeen)|股下|内长|인심"),
    ("detail", r"\b(?:saum|bein)|袖口|袖幅|裾幅|下摆|脚口|股上|밑단|밑위"),
    ("length", r"lae?nge\b|lengte\b|langd\b"),
    ("length", r"[着身総]丈|[衣裙裤后後][长長]|[后後]中[长長]|총 ?(?:장|기장|길이)|전체 ?길이|\b기장"),
    ("width", r"(?:breite|\bweite|breedte|wijdte|bredd)\b|단면"),
    ("filler", r"weite\b"),  # Oberweite may be flat or all round
    ("back", r"\b(?:ru?e?cken|rug)"),
    ("front", r"\b(?:vorder|voor)"),
    ("qualifier", r"\b(?:gesamt|korper|rumpf)|전체"),
    ("round", r"(?:umfang|omtrek|omvang)\b|둘레"),
    ("other", r"大腿[围圍]|わたり|\b\w{2,20}(?=breite|breedte| ?단면)"),  # any other part's width is no chest
    ("size", r"サイズ|尺[码碼寸]|사이즈"),
    ("in", r'(?<![\d ])"|(?<!\d) "'),
)

# Statements about a whole table, in a title or a footnote.
_MEASURES = r"(?:measure\w*|dimensions?|siz\w+|specs?|chart)"
BODY_TITLE = (
    rf"(?<!not )(?<!your )\bbody {_MEASURES}|^\W*(?:body|to fit|your (?:body )?measurements)\W*$"
    r"|korperma(?:ss|ß)|mensurations|mesures du corps|medidas (?:del cuerpo|corporales)|ヌード寸法"
)
BODY_STATEMENT = (
    r"\b(?:are|shows?|gives?|reflects?|refers? to|based on) (?:actual |your )?body measurements"
    r"|\bmeasurements (?:are of|of|refer to) (?:the|your) body"
)
FLAT = r"\b(?:la(?:id|ying)|lying|measured|taken) flat|\bflat (?:lay )?measure|\ba plat\b|\bflach\b|平置き"
GARMENT_TITLE = (
    rf"(?<!not )\b(?:garment|product|finished|item) {_MEASURES}|^\W*(?:garment|product)\W*$|{FLAT}"
    r"|\b(?:are of|refers? to|measurements of) the (?:finished |actual )?garment|(?:produkt|artikel|fertig)ma(?:ss|ß)"
    r"|\bdu vetement|\bde la prenda|仕上がり?寸"
)
INSTRUCTIONS = (
    r"\b(?:tape|ruban|maßband|dry|compare|yours|you own)\b"  # "keep the tape lying flat" says nothing about the table
)
STRETCH = r"\b(?:un)?stretched\b|\bstretches (?:from|to|up)"
DRESSES = r"\b(?:dress(?:es)?(?! shirt)|gown|maxi|midi|kaftan|kurt[ai]|abaya|jumpsuit|kleid|robe|vestido)\b"
TROUSERS = r"\b(?:rise|thigh|leg opening|trousers?|jeans|chinos?)\b"
SLEEVE_FROM_SPINE = r"\bshort[ -]sleeve|\bsleeve.{0,60}\b(?:cent(?:er|re)|middle) (?:of )?(?:the )?(?:back|neck)"
CHILDREN = (
    r"\b(?:kids?|child(?:ren)?s?|toddlers?|infants?|youth|boy'?s|girl'?s|baby(?! ?(?:tee|t-shirt|doll|blue|pink|rib))"
    r"|kinder\w*|enfants?|nin[oa]s?|bambin[ioae]|infantil)\b|キッズ|子供|子ども|童装|儿童|아동|키즈"
    r"|\((?:months?|years?|ages?)\)"
)
ADULTS = r"\b(?:(?:wo)?m[ae]n'?s?|adults?|ladies|herren|damen|hommes?|femmes?)\b"
AGE_LABEL = (
    r"(?<![\w.])\d\d?(?:(?: ?[-/] ?\d\d?)?(?:[yma]| ?(?:yrs?|years?|mths?|mos?|months?|jahre|monate|ans|mois|anos|anni"
    r"|meses|歳|才|岁|세))|(?<=\b[2-5])t)\b"
)
